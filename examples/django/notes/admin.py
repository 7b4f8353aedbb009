from django.contrib import admin

from notes.models import Note


@admin.register(Note)
class NoteAdmin(admin.ModelAdmin):
    list_display = ("text", "created")
    search_fields = ("text",)
    date_hierarchy = "created"
