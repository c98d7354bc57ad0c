# Adds an S3 server, SeaweedFS, and keeps the artifacts in it. docs/storage.md says how to use it.
x-on-s3: &on-s3
  environment: &client
    QUANTFRONT_ARTIFACTS: s3://quantfront/artifacts
    AWS_ENDPOINT_URL: http://s3:8333
    AWS_ACCESS_KEY_ID: quantfront
    AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?set it in .env}
  depends_on:
    bucket: {condition: service_completed_successfully}

services:
  # Only the S3 port asks for keys, so SeaweedFS's other servers listen on loopback.
  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
      - -master.telemetry=false
      - -master.volumePreallocate=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
    environment:
      AWS_ACCESS_KEY_ID: quantfront
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?set it in .env}
    volumes:
      - s3:/data
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 5s
      retries: 24

  bucket:
    build: {context: ., target: api}
    user: quantfront
    environment: *client
    command:
      - python
      - -c
      - "import boto3; s3 = boto3.client('s3'); s3.list_buckets()['Buckets'] or s3.create_bucket(Bucket='quantfront')"
    depends_on:
      s3: {condition: service_healthy}

  api: *on-s3
  worker: *on-s3
  gpu-worker: *on-s3

volumes:
  s3:
