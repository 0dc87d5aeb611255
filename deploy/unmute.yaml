# Puts voxtick in the place of the `tts` service of Unmute's docker-compose.yml. In Unmute's checkout:
#   docker compose -f docker-compose.yml -f PATH/TO/deploy/unmute.yaml up --build
services:
  tts: !override
    image: voxtick # docker build -f deploy/Dockerfile -t voxtick .
    pull_policy: never # An image of that name in a registry is not this one.
    command: [worker, --config, /config/tts.toml, --device, cuda]
    environment:
      HF_TOKEN: ${HUGGING_FACE_HUB_TOKEN:-}
    volumes:
      - ./services/moshi-server/configs/tts.toml:/config/tts.toml:ro
      # Not Unmute's volumes/hf-cache, which belongs to root. The image runs as user 10001.
      - voxtick-cache:/cache
    stop_grace_period: 35s # The server drains for up to 30 s.
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]

volumes:
  voxtick-cache:
