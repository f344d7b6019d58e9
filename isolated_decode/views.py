from .frames import checked_views as checked_views
