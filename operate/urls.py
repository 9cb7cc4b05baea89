from django.urls import URLPattern, URLResolver, include, path

urlpatterns: list[URLPattern | URLResolver] = [
    path("", include("operate.views.explore")),
    path("", include("operate.views.dashboard")),
    path("", include("operate.views.overview")),
    path("", include("operate.views.task_details")),
    path("", include("operate.views.starting")),
    path("", include("operate.views.run_actions")),
    path("", include("operate.views.run_details")),
    path("", include("operate.views.positions")),
    path("", include("operate.views.targets")),
    path("", include("operate.views.organise")),
    path("", include("operate.views.alerts")),
    path("", include("operate.views.workers")),
    path("", include("operate.views.advanced_run")),
    path("", include("operate.views.applications")),
    path("", include("operate.views.files")),
    path("", include("operate.views.rejects")),
]
