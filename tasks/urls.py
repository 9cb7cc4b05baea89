from django.urls import URLPattern, URLResolver, include, path

urlpatterns: list[URLPattern | URLResolver] = [
    path("", include("tasks.views.mappings")),
    path("", include("tasks.views.schedules")),
    path("", include("tasks.views.task_wizard")),
    path("", include("tasks.views.file_documents")),
    path("", include("tasks.views.file_upload")),
    path("", include("tasks.views.points")),
    path("", include("tasks.views.point_tables")),
    path("", include("tasks.views.documents")),
    path("", include("tasks.views.loaders")),
    path("", include("tasks.views.loader_documents")),
    path("", include("tasks.views.jobs")),
    path("", include("tasks.views.job_settings")),
    path("", include("tasks.views.job_batches")),
    path("", include("tasks.views.environment")),
    path("", include("tasks.views.audit_log")),
]
