"""The first schema."""

import os

from alembic import op
from sqlalchemy import Column, Double, ForeignKey, Integer, LargeBinary, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    secrets = op.create_table(
        "secrets",
        Column("name", Text, primary_key=True),
        Column("value", LargeBinary, nullable=False),
    )
    op.bulk_insert(secrets, [{"name": "reasoning", "value": os.urandom(64)}])
    op.create_table(
        "items",
        Column("hash", LargeBinary, primary_key=True),
        Column("parent", LargeBinary, ForeignKey("items.hash"), index=True),
        Column("id", Text, nullable=False, index=True),
        Column("created_at", Double, nullable=False),
        Column("body", LargeBinary, nullable=False),
    )
    op.create_table(
        "responses",
        Column("id", Text, primary_key=True),
        Column("created_at", Double, nullable=False, index=True),
        Column("heartbeat", Double, index=True),
        Column("setup", LargeBinary, ForeignKey("items.hash"), nullable=False, index=True),
        Column("tip", LargeBinary, ForeignKey("items.hash"), index=True),
        Column("outputs", Integer, nullable=False),
        Column("events", Integer, nullable=False),
        Column("body", LargeBinary, nullable=False),
    )
    response = ForeignKey("responses.id", ondelete="CASCADE")
    op.create_table(
        "events",
        Column("response_id", Text, response, primary_key=True),
        Column("last", Integer, primary_key=True),
        Column("frames", LargeBinary, nullable=False),
    )
    op.create_table(
        "conversations",
        Column("id", Text, primary_key=True),
        Column("created_at", Double, nullable=False),
        Column("length", Integer, nullable=False),
        Column("metadata", LargeBinary, nullable=False),
    )
    conversation = ForeignKey("conversations.id", ondelete="CASCADE")
    op.create_table(
        "conversation_items",
        Column("conversation_id", Text, conversation, primary_key=True),
        Column("position", Integer, primary_key=True),
        Column("id", Text, nullable=False, index=True),
        Column("body", LargeBinary, nullable=False),
    )
