"""examples/approval_service, in a real browser."""

import re
import uuid
from pathlib import Path

from playwright.async_api import expect

FIRST_REPLY = "I am sorry to hear that. I will ask for a refund."
MARKUP = "<img src=x onerror=alert(1)><b>half</b> 🙂"


async def send(page, message):
    await page.get_by_label("Message").fill(message)
    await page.get_by_role("button", name="Send").click()


async def test_a_run_goes_on_in_the_page_across_kills_of_the_worker_and_the_service(page, service, worker):
    status, replies = page.get_by_role("status"), page.locator(".model")
    worker = worker(f"{Path(__file__).with_name('stalling_worker.py')}:worker")
    worker.start(STALL=MARKUP)
    await send(page, "It arrived broken.")
    await expect(replies).to_have_text([MARKUP])

    worker.kill()
    worker.start()
    await expect(page.locator(".approval")).to_contain_text('"cents": 2500')
    await expect(replies).to_have_text([FIRST_REPLY])

    service.kill()
    worker.kill()
    await expect(status).to_have_text("Reconnecting…")
    await page.get_by_role("button", name="Approve").click()
    await expect(page.get_by_role("alert")).to_contain_text("Try again")

    service.start()
    worker.start()
    await expect(status).to_have_text("Live")
    await page.get_by_role("button", name="Approve").click()
    await expect(status).to_have_text("Done")
    await expect(page.locator("[role=log] > *")).to_have_text(
        [
            "It arrived broken.",
            FIRST_REPLY,
            re.compile("Approved by browser"),
            re.compile(r"^Here is what I was told\. Refunded 25\.00 for order 42 \(reference \w+\)\.$"),
        ]
    )


async def test_a_second_page_denies_the_call_and_markup_stays_text(page, worker):
    worker("agent:support").start()
    await send(page, MARKUP)
    await expect(page.locator(".approval pre")).to_contain_text(MARKUP)
    await expect(page.locator(".user")).to_have_text(MARKUP)

    second = await page.context.new_page()
    await second.goto(page.url)
    await second.get_by_role("button", name="Deny").click()

    await expect(page.get_by_role("status")).to_have_text("Done")
    await expect(page.locator(".approval footer")).to_have_text("Denied by browser")
    await expect(page.locator(".model").last).to_contain_text("The reviewer said no.")
    await expect(page.locator("img, b")).to_have_count(0)


async def test_bad_requests_get_clear_answers(page, client):
    ours, other = uuid.uuid4(), uuid.uuid4()
    ticket = f"/tickets/{ours}"

    async def put(url, **body):
        return (await page.request.put(url, data=body)).status

    assert [await put(ticket, message=text) for text in ("", "a", "a", "b")] == [422, 204, 204, 409]
    assert await put(f"{ticket}/approvals/unknown", approved=True) == 409
    assert await put(f"/tickets/{other}/approvals/unknown", approved=True) == 404
    assert await put("/tickets/order-42", message="a") == 422
    await client.get_workflow_handle(f"ticket-{ours}").terminate()
    await page.goto(f"/#{other}")
    await expect(page.get_by_role("status")).to_have_text("There is no such ticket")
