name: Store tests on CockroachDB

on:
  push: {branches: [main]}
  pull_request:

permissions:
  contents: read

jobs:
  store:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with: {go-version-file: go.mod}
      - name: Start CockroachDB
        run: |
          docker run --detach --name cockroachdb --publish 127.0.0.1:26257:26257 cockroachdb/cockroach:v25.2.0 start-single-node --insecure
          timeout 120 sh -c 'until docker exec cockroachdb cockroach sql --insecure -e "SELECT 1"; do sleep 2; done'
      - run: go test -count=1 ./services/accounting/...
        env:
          CGO_ENABLED: "0"
          BALLAST_TEST_DATABASE_URL: postgres://root@127.0.0.1:26257/defaultdb?sslmode=disable
      - if: failure()
        run: docker logs cockroachdb
