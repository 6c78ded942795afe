#!/bin/sh
# Usage: publish.sh TOPIC KEY JSON
set -eu
curl --silent --show-error --fail-with-body "${POSTRIDER_URL:-http://127.0.0.1:7678}/v1/messages" \
  --header "Authorization: Bearer $POSTRIDER_TOKEN" \
  --header "Content-Type: application/json" \
  --header "Idempotency-Key: $2" \
  --data "{\"topic\": \"$1\", \"key\": \"$2\", \"data\": $3}"
echo
