from django.apps import AppConfig


class OperateConfig(AppConfig):
    name = "operate"

    def ready(self) -> None:
        from operate import receivers  # noqa: F401
