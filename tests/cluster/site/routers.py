class SecondDatabase:
    def db_for_write(self, model, **hints):
        return "second" if model._meta.app_label == "django_quartz" else None

    db_for_read = db_for_write


class StaleReplica:
    def db_for_write(self, model, **hints):
        return "default"

    def db_for_read(self, model, **hints):
        return "replica"
