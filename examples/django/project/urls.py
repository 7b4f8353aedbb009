from django.contrib import admin
from django.contrib.staticfiles.views import serve
from django.urls import path
from notes.views import notes

urlpatterns = [
    path("notes", notes),
    path("admin/", admin.site.urls),
    # The admin's styles. In production the web server in front serves them.
    path("static/<path:path>", serve, {"insecure": True}),
]
