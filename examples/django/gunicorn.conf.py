"""What `gunicorn` does when it is started in this folder."""

import os

bind = f"127.0.0.1:{os.environ.get('PORT', '8000')}"
wsgi_app = "django.core.wsgi:get_wsgi_application()"
raw_env = ["DJANGO_SETTINGS_MODULE=project.settings"]
preload_app = True
workers = 2
