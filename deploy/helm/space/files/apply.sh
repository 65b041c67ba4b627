#!/bin/bash
# The chart's Job: hands the values that are not a pod's own to the API.
set -euo pipefail
cd "${0%/*}"

until [[ -s $SPACE_CA_FILE ]] && spacectl status >/dev/null; do
    echo "Waiting for a pod to be ready"
    sleep 3
done

if [[ -n $DATABASE_HOSTS ]]; then
    read -ra hosts <<<"$DATABASE_HOSTS"
    printenv DATABASE_PASSWORD | spacectl rack database --ca database-ca --user "$DATABASE_USER" "${hosts[@]}"
fi

if [[ -n $STORE_URL ]]; then
    store=(${STORE_REGION:+--region "$STORE_REGION"} "$STORE_URL" ${STORE_ACCESS_KEY:+"$STORE_ACCESS_KEY"})
    [[ ! -s store-ca ]] || store+=(--ca store-ca)
    printf %s "${STORE_SECRET_KEY:-}" | spacectl rack store "${store[@]}"
fi

spacectl apply wanted.json
