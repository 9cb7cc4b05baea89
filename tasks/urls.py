from django.urls import URLPattern, URLResolver, include, path

urlpatterns: list[URLPattern | URLResolver] = [
    path("", include("tasks.views.mappings")),
    path("", include("tasks.views.schedules")),
    path("", include("tasks.views.task_wizard")),
]
