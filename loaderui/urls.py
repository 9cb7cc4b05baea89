from django.urls import include, path

urlpatterns = [
    path("", include("loaderui.accounts.sign_in")),
    path("", include("loaderui.accounts.own")),
    path("", include("loaderui.accounts.users")),
    path("", include("loaderui.api.pages")),
    path("", include("operate.urls")),
    path("", include("tasks.urls")),
]
