# shellcheck shell=bash
# The project's source files by language, committed or not, relative to the checkout.

# shellcheck source=scripts/lib/common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"
enter_tools "$@"
cd "$REPO" || exit

source_files() {
    find . \( -path ./build -o -path ./.git -o -path ./.nodes -o -path ./.cache -o -path ./.venv \) -prune \
        -o -type f "$@" -printf '%P\n' | sort
}

# scripts_for PATTERN: files whose first line names such an interpreter.
scripts_for() {
    # shellcheck disable=SC2016 # awk expands it
    source_files | xargs --delimiter='\n' awk -v pattern="^#!.*[/ ]($1)( |\$)" \
        '$0 ~ pattern { print FILENAME } { nextfile }'
}

c_files() {
    source_files -name '*.[ch]'
}

java_files() {
    source_files -name '*.java'
}

shell_files() {
    { source_files -name '*.sh' && scripts_for 'bash|sh'; } | sort -u
}

python_files() {
    { source_files -name '*.py' && scripts_for python3; } | sort -u
}

web_files() {
    source_files \( -name '*.js' -o -name '*.mjs' -o -name '*.css' \)
}

# lint_program NAME: the path of one that comes from npm.
lint_program() {
    echo "$("$SCRIPTS/layers/sdks")/lint/node_modules/.bin/$1"
}
