"""A real PostgreSQL server of the tests' own."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support import missing


class Postgres:
    def __enter__(self):
        found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
        if not found[0]:
            missing("PostgreSQL's initdb and pg_ctl (Debian's package postgresql has them)")
        self.programs, self.numbers = Path(found[0]).parent, itertools.count()
        self.user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        self.folder = tempfile.mkdtemp()
        if self.user:
            shutil.chown(self.folder, self.user)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.run("initdb", "--auth=trust", "--username=descant", "--encoding=UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def run(self, program, *arguments):
        command = [self.programs / program, "-D", self.folder, *arguments]
        subprocess.run(command, user=self.user, cwd="/", check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self.folder} -c fsync=off"
        self.run("pg_ctl", "start", "-o", options, "-l", f"{self.folder}/log")

    def stop(self):
        self.run("pg_ctl", "stop", "-m", "immediate")

    def new_database(self):
        server, name = f"postgresql://descant@127.0.0.1:{self.port}", f"d{next(self.numbers)}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"
