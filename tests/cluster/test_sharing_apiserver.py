"""A user's edit of a shared object, at each moment between our plan and our write."""

import asyncio

import pytest

from modelyard.cluster.integrations.sharing import Sharing
from modelyard.control.children import OURS
from modelyard.control.ownership import marked
from modelyard.kube.errors import ApiError
from modelyard.kube.informer import Informer
from modelyard.resources import keys
from modelyard.resources.kinds import SECRET
from tests.support.integration_rig import strict_rig
from tests.support.odh import core, decoded, encoded
from tests.support.waiting import eventually

pytestmark = pytest.mark.apiserver

USER = ("team", "iris")


class Trial:
    def __init__(self, rig):
        self.rig, self.woken = rig, []
        self.cache = Informer(rig.client, SECRET, namespace=rig.namespace, labels=OURS, trim=marked)
        self.sharing = Sharing(rig.client, {SECRET: self.cache}, self.woken.append)
        self.watch = asyncio.create_task(self.cache.run())

    async def reconcile(self, data):
        """With no data, the Secret is no longer wanted."""
        metadata = {"namespace": self.rig.namespace, "labels": {keys.MANAGED_BY: keys.MANAGER}}
        secret = core("Secret", "shared", metadata, data=encoded(data))
        await self.sharing.use(USER, [(SECRET, secret)] if data else [])
        await self.sharing.settle(USER)

    async def add(self, key, *, heard):
        await self.rig.edit(SECRET, "shared", {"data": encoded({key: "mine"})})
        if heard:
            await eventually(lambda: key in self.cache.get(self.rig.namespace, "shared")["data"])

    async def entries(self):
        return decoded(await self.rig.get(SECRET, "shared"))


@pytest.fixture
async def trial():
    async with strict_rig([]) as rig:
        trial = Trial(rig)
        await trial.cache.synced.wait()
        await trial.reconcile({"built": "1"})
        await eventually(lambda: trial.cache.get(rig.namespace, "shared"))
        yield trial
        trial.watch.cancel()
        await asyncio.wait([trial.watch])


@pytest.mark.parametrize("planned", [{"built": "2"}, {}])
async def test_a_plan_that_waited_for_the_lock_is_made_again(trial, planned):
    async with trial.sharing._lock:
        waiting = asyncio.create_task(trial.reconcile(planned))
        await trial.add("new", heard=True)
        trial.woken.clear()
    await waiting
    assert (await trial.entries(), trial.woken) == ({"built": "1", "new": "mine"}, [USER])


@pytest.mark.parametrize(
    ("earlier", "planned"), [(False, {"built": "2"}), (True, {"built": "2"}), (False, {})]
)
async def test_an_edit_that_the_cache_has_not_heard_of_is_a_conflict(trial, earlier, planned):
    if earlier:
        await trial.add("old", heard=True)
    trial.watch.cancel()
    await trial.add("new", heard=False)
    with pytest.raises(ApiError) as raised:
        await trial.reconcile(planned)
    assert (raised.value.code, (await trial.entries())["new"]) == (409, "mine")


async def test_a_users_copy_is_not_taken_for_ours(trial):
    live = await trial.rig.get(SECRET, "shared")
    marks = {section: live["metadata"][section] for section in ("labels", "annotations")}
    await trial.rig.create(SECRET, core("Secret", "backup", marks, data=live["data"]))
    await eventually(lambda: trial.cache.get(trial.rig.namespace, "backup"))
    await trial.reconcile({})
    assert [bool(await trial.rig.get(SECRET, name)) for name in ("shared", "backup")] == [False, True]
