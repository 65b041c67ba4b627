"""Harbor's Docker environment, for a daemon in a sandbox. docs/harnesses.md says how to use it."""

from harbor.environments.capabilities import EnvironmentCapabilities
from harbor.environments.docker.docker import DockerEnvironment


class RemoteDocker(DockerEnvironment):  # type: ignore[misc]
    """The daemon cannot mount this machine's directories, so Harbor has to copy a trial's logs."""

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return super().capabilities.model_copy(update={"mounted": False})
