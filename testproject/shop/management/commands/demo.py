import secrets
import socket
import subprocess
import sys
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import BaseCommand, CommandError, call_command

from django_quartz import Every
from django_quartz.dates import next_given_second
from django_quartz.models import JobDetail
from testproject.shop import jobs


class Command(BaseCommand):
    help = "Sets up the shop, and runs its site beside a scheduler until Ctrl-C."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--port", type=int, default=8000)

    def handle(self, *args: Any, port: int, **options: Any) -> None:
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except (OSError, OverflowError) as error:
            raise CommandError(f"Can't use port {port}: {error}. Try `make demo PORT=8001`.") from error
        call_command("migrate", verbosity=0)
        call_command("quartz", "sync", verbosity=0)
        password = self.reset_admin()
        self.schedule_examples()
        address = f"127.0.0.1:{port}"
        manage = [sys.executable, str(settings.BASE_DIR / "manage.py")]
        with subprocess.Popen(
            [*manage, "runserver", "--noreload", address], stdout=subprocess.DEVNULL
        ) as site:
            self.stdout.write(f"Shop:  http://{address}/")
            self.stdout.write(f"Admin: http://{address}/admin/  (user admin, password {password})\n\n")
            try:
                call_command("runscheduler", grace=0)
            finally:
                site.terminate()

    def reset_admin(self) -> str:
        admin, _ = User.objects.get_or_create(username="admin", is_staff=True, is_superuser=True)
        admin.set_password(password := secrets.token_urlsafe(12))
        admin.save()
        return password

    def schedule_examples(self) -> None:
        JobDetail.objects.filter(group="group1", name__in=["badJob1", "badJob2"]).delete()
        start = next_given_second(15)
        for target, name, data, seconds in [
            (jobs.BadJob1, "badJob1", {"flag": "0"}, 10),
            (jobs.BadJob2, "badJob2", {}, 5),
        ]:
            path = f"{target.__module__}.{target.__name__}"
            detail = JobDetail.objects.create(name=name, group="group1", target=path, data=data)
            detail.add_trigger(Every(seconds=seconds), name="trigger1", start_at=start)
        catalogue = JobDetail.objects.get(group="shop", name="import-catalogue")
        # After Ctrl-C its recovery is waiting already.
        if not catalogue.triggers.filter(next_fire_time__isnull=False).exists():
            catalogue.run_now()
