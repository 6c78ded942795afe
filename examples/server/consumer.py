"""Authorizes orders. It needs only Python's standard library."""
import json, os, urllib.request

URL = os.environ.get("POSTRIDER_URL", "http://127.0.0.1:7678")
HEADERS = {"Authorization": "Bearer " + os.environ["POSTRIDER_TOKEN"], "Content-Type": "application/json"}


def post(path, body):
    with urllib.request.urlopen(urllib.request.Request(URL + path, json.dumps(body).encode(), HEADERS)) as answer:
        return json.load(answer)


while True:
    for delivery in post("/v1/queues/authorize/claim", {"limit": 10, "wait": "20s"})["items"]:
        order, outcome = delivery["data"], {"outcome": "ack"}
        if order["card"] == "declined":
            outcome = {"outcome": "give-up", "error": "The card was declined"}
        else:
            # A delivery can come twice. Its id makes the second publish harmless.
            paid = {"topic": "order/paid", "data": order, "key": delivery["key"], "idempotencyKey": delivery["id"]}
            post("/v1/messages", paid)
        post("/v1/claims/settle", {"outcomes": [{"receipt": delivery["receipt"], **outcome}]})
