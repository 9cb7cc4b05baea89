"""The product's settings in a throwaway home.

The test database is the home's own file, so a thread or a subprocess that inherits the environment sees it too.
LOADERUI_TEST_DATABASE=postgres puts the control database on a throwaway PostgreSQL server.
"""

import atexit
import os
import shutil
import tempfile

for _name in [name for name in os.environ if name.startswith("LOADERUI_") and not name.startswith("LOADERUI_TEST_")]:
    del os.environ[_name]
os.environ["LOADERUI_HOME"] = tempfile.mkdtemp(prefix="loaderui-test-")
atexit.register(shutil.rmtree, os.environ["LOADERUI_HOME"], ignore_errors=True)

ON_POSTGRES = os.environ.get("LOADERUI_TEST_DATABASE") == "postgres"
if ON_POSTGRES:
    # tests/support/control.py fills in the address once the server runs.
    os.environ["LOADERUI_DATABASE_URL"] = "postgresql://%2Fnonexistent/control"

from loaderui.settings import *  # noqa: E402, F403
from loaderui.settings import DATABASES  # noqa: E402

DATABASES["default"]["TEST"] = {"NAME": str(DATABASES["default"]["NAME"])}
DATABASES["default"]["CONN_MAX_AGE"] = 0
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True
