"""Where Celery and Flower are made to do what we need. Each workaround names the version that it is for."""
