"""A django-q2 cluster in a process of its own: `python -m operate.cluster WORKER CLUSTER`."""

import multiprocessing
import os
import signal
import sys
import time

import django


def main(worker_name: str, cluster_name: str) -> None:
    # The cluster forks. Under another default its locks would be named ones, which leak when it is killed.
    multiprocessing.set_start_method("fork")
    django.setup()
    from django_q.cluster import Cluster

    from operate.worker import membership

    membership.worker, membership.cluster = worker_name, cluster_name
    cluster = Cluster()
    signal.signal(signal.SIGTERM, lambda *_: setattr(membership.closing, "value", True))
    cluster.start()
    while cluster.sentinel.is_alive() and not membership.closing.value:
        time.sleep(0.1)
    cluster.stop()
    # The interpreter would wait for workers that a dead sentinel left behind.
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
