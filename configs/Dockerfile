# From the repository's root:
#
#   docker build -f configs/Dockerfile -t convbench:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /usr/local

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 convbench
COPY --from=build /usr/local/bin/convbench /usr/local/bin/convbench
USER 1000
WORKDIR /home/convbench
ENTRYPOINT ["convbench"]
