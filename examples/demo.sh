#!/usr/bin/env bash
# A tour of kappadex on a bicycle shop's help pages, in a temporary folder. `make demo` runs it.
set -euo pipefail

sample="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)/docs"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
cp -R "$sample" "$work/docs"
cd "$work"

say() { printf '\n# %s\n' "$*"; }
run() {
    printf '$ %s\n' "$1"
    eval "$1"
}

say "Index a folder. The first run downloads the embedding model."
run 'kappadex init docs'
run 'kappadex run --once'

say "Search by meaning."
run 'kappadex search "how long do I have to get my money back?" -k 1'
run 'kappadex search "is there a discount on helmets?" -k 1'

say "Add a page, edit one and delete one. Without --once, run would follow by itself."
run 'echo "Our workshop is open on weekdays from 8 to 6." > docs/workshop.md'
run 'sed "s/30 days/14 days/" docs/returns.md > edited && mv edited docs/returns.md'
run 'rm docs/spring-sale.md'
run 'kappadex run --once > /dev/null'

say "The new page is found, 30 days have become 14, and the sale is gone."
run 'kappadex search "when is the repair shop open?" -k 1'
run 'kappadex search "how long do I have to get my money back?" -k 1'
run 'kappadex search "is there a discount on helmets?" -k 1'

say "Every change is an event in the log."
run 'kappadex history docs returns.md'

say "A rebuild replays the log into a new generation, here with smaller chunks."
run 'sed "s/^# max_tokens = 256/max_tokens = 32/" kappadex.toml > edited && mv edited kappadex.toml'
run 'kappadex rebuild'
run 'kappadex generations list'

say "A drill proves that the log alone gives the index that is serving."
run 'kappadex drill'

say "Now try your own documents: kappadex run FOLDER"
