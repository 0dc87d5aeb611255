"""What the tests share: servers, clients, oracles and inputs."""
