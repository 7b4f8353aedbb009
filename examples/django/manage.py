#!/usr/bin/env python
"""Django's commands. docs/guide/django.md says how to run this project."""

import os

from django.core.management import execute_from_command_line

if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "project.settings")
    execute_from_command_line()
