"""Celery on Redis. A message only wakes a slot with a job's id, so losing one loses nothing."""

from celery import Celery
from kombu.exceptions import KombuError
from redis import RedisError

RUN_TASK = "quantfront.run_job"


class Broker:
    def __init__(self, url: str) -> None:
        self.app = Celery("quantfront", broker=url, set_as_current=False)
        self.app.conf.update(
            task_ignore_result=True,
            # Acknowledged late, a job longer than the visibility timeout would start twice.
            task_acks_late=False,
            task_publish_retry=False,
            broker_connection_retry_on_startup=True,
            broker_connection_max_retries=None,
            broker_transport_options={"socket_connect_timeout": 2, "socket_timeout": 10},
            worker_prefetch_multiplier=0,
            worker_enable_remote_control=False,
            worker_hijack_root_logger=False,
            worker_redirect_stdouts=False,
        )

    def send(self, slot: str, job_id: int) -> None:
        with self.app.connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)
            self.app.send_task(RUN_TASK, [job_id], queue=queue_of(slot), connection=connection)

    def is_reachable(self) -> bool:
        try:
            with self.app.connection_for_write() as connection:
                connection.ensure_connection(max_retries=0)
        except (KombuError, RedisError, OSError):
            return False
        return True


def queue_of(slot: str) -> str:
    return f"quantfront.{slot}"
