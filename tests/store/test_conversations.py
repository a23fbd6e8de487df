"""Conversations, on both databases."""

from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from tests.support import conformance, user
from tests.support.store import rows


def texts(server, conversation):
    listed = server.sdk().conversations.items.list(conversation, order="asc", limit=3)
    return [item.content[0].text for item in listed]


def test_a_conversation_through_its_life(server):
    conversations = server.sdk().conversations
    made = conversations.create(items=[user("One")], metadata={"a": "1"})
    assert conversations.retrieve(made.id) == made
    assert conversations.update(made.id, metadata={"b": "2"}).metadata == {"b": "2"}
    two, three = conversations.items.create(made.id, items=[user("Two"), user("Three")]).data
    assert conversations.items.retrieve(three.id, conversation_id=made.id) == three
    assert conversations.items.delete(two.id, conversation_id=made.id).id == made.id

    response = server.respond("Four", conversation={"id": made.id}).raw
    assert response["conversation"] == {"id": made.id}
    assert [word in server.engine.prompt for word in ("One", "Two", "Three")] == [True, False, True]
    assert texts(server, made.id) == ["One", "Three", "Four", "Hello."]
    page = server.http.get(f"/v1/conversations/{made.id}/items").json()
    conformance.validator("ConversationItemList").validate(page)
    assert page["first_id"] == response["output"][0]["id"]

    assert conversations.delete(made.id).deleted
    with pytest.raises(openai.NotFoundError, match=made.id):
        conversations.items.list(made.id)
    server.sdk().responses.delete(response["id"])
    assert rows(server) == {}


def test_what_would_spoil_a_conversation_stays_out(server):
    conversation = server.http.post("/v1/conversations").json()["id"]
    bad = server.http.post(
        f"/v1/conversations/{conversation}/items", json={"items": [user("a"), {}]}
    )
    assert bad.json()["error"]["param"] == "items[1].role"
    server.respond(conversation=conversation, store=False)
    server.engine.script = ["Hi", server.engine.DROP]
    assert server.respond(conversation=conversation, stream=True).finish == "error"
    assert texts(server, conversation) == []


def test_an_item_added_twice_gets_an_id_of_its_own(server):
    (said,) = server.respond().raw["output"]
    conversations, reference = (
        server.sdk().conversations,
        {"type": "item_reference", "id": said["id"]},
    )
    made = conversations.create(items=[reference, said])
    first, second = conversations.items.list(made.id, order="asc", limit=1)
    assert said["id"] == first.id != second.id
    assert first.content == second.content


def test_turns_taken_at_once_do_not_tangle(server, fake, place):
    replicas, conversation = [server, fake(**place)], server.sdk().conversations.create().id
    for number, replica in enumerate(replicas):
        replica.engine.script = [0.05, f"from {number}"]

    def turn(n):
        return replicas[n % 2].respond([user(f"{n}a"), user(f"{n}b")], conversation=conversation)

    with ThreadPoolExecutor(8) as threads:
        assert not any(answer.error for answer in threads.map(turn, range(8)))
    said = texts(server, conversation)
    turns = sorted(said[at : at + 3] for at in range(0, len(said), 3))
    assert turns == [[f"{n}a", f"{n}b", f"from {n % 2}"] for n in range(8)]
