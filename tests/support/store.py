"""Looking into a server's store, and reading its streams."""

import json

import sqlalchemy as sa

from descant.store import tables


def sql(server, statement):
    def work(connection):
        result = connection.execute(sa.text(statement))
        return result.all() if result.returns_rows else None

    return server.database._transact(True, work)


def rows(server):
    """How many each table has, where it has any."""
    names = set(tables.metadata.tables) - {"secrets"}
    return {name: n for name in names if (n := sql(server, f"SELECT count(*) FROM {name}")[0][0])}


def events(reply):
    """The events of a stream that is being read."""
    assert reply.status_code == 200
    return (json.loads(line[6:]) for line in reply.iter_lines() if line.startswith("data: "))


def resumed(server, response_id, after=None):
    query = {"stream": "true"} | ({} if after is None else {"starting_after": after})
    return list(events(server.http.get(f"/v1/responses/{response_id}", params=query)))
