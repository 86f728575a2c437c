import pytest

from tests.integration.mcp.shop import Shop


async def _shop(tmp_path, kind):
    shop = Shop(tmp_path / "shop.jsonl", http="http" in kind, legacy="legacy" in kind)
    try:
        await shop.start()
        yield shop
    finally:
        await shop.close()


@pytest.fixture(params=["stdio", "stdio-legacy", "http", "http-legacy"])
async def any_shop(request, tmp_path):
    async for shop in _shop(tmp_path, request.param):
        yield shop


@pytest.fixture
async def shop(tmp_path):
    async for shop in _shop(tmp_path, "stdio"):
        yield shop


@pytest.fixture
async def http_shop(tmp_path):
    async for shop in _shop(tmp_path, "http"):
        yield shop
