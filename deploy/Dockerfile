# Build at the top of the repository: docker build -f deploy/Dockerfile -t waggle .
FROM golang:1.26 AS build
WORKDIR /src
COPY . .
# The proxy keeps large bodies in /tmp, and checks https upstreams against the system's roots.
RUN CGO_ENABLED=0 go build -trimpath -buildvcs=false -o /image/waggle ./cmd/waggle \
	&& install -d -m 1777 /image/tmp \
	&& install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt

FROM scratch
COPY --from=build /image/ /
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/waggle", "proxy", "--listen", "0.0.0.0:8080"]
