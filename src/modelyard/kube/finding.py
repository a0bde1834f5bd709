"""Looking in several places, of which a user often may read only one."""

from collections.abc import Callable, Iterable

from modelyard.kube.client import Client
from modelyard.kube.errors import ApiError
from modelyard.resources.kinds import Json, Kind


async def first_found(
    client: Client, namespace: str, places: Iterable[tuple[Kind, str]], suits: Callable[[Json], object] = bool
) -> Json | None:
    """A refusal counts only if nothing is found, and then the first is raised."""
    refusals = []
    for kind, name in places:
        try:
            if (found := await client.get(kind, namespace, name)) and suits(found):
                return found
        except ApiError as error:
            if error.code != 403:
                raise
            refusals.append(error)
    if refusals:
        raise refusals[0]
    return None
