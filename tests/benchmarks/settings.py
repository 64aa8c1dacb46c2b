"""The settings of the benchmark's processes: the defaults, but for what a workload is about."""

import os

import environ

DATABASES = {"default": environ.Env.db_url_config(os.environ["BENCH_URL"])}
INSTALLED_APPS = ["django_quartz", "tests.benchmarks"]
TIME_ZONE = "UTC"

QUARTZ = {
    "JOBS": {
        f"declared{number}": {
            "target": "tests.benchmarks.jobs.plain",
            "when": f"{number % 60} {number % 24} * * *",
        }
        for number in range(int(os.environ.get("BENCH_DECLARED", 0)))
    }
}
if "BENCH_LIMIT" in os.environ:
    QUARTZ["GROUP_LIMITS"] = {"limited": int(os.environ["BENCH_LIMIT"])}
if "BENCH_HISTORY_SECONDS" in os.environ:
    QUARTZ["HISTORY_DAYS"] = float(os.environ["BENCH_HISTORY_SECONDS"]) / 86_400
