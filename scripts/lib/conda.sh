# shellcheck shell=bash
# Programs that Debian lacks, as conda-forge builds them. For a layer's script, after layer_begin.

# conda_unpack FILE SHA256 PATH...: puts those paths of the package into $out.
# shellcheck disable=SC2154 # layer_begin sets work and out
conda_unpack() {
    local package=$work/$1
    curl --fail --silent --show-error --location --retry 3 --output "$package" \
        "${CONDA_FORGE:-https://conda.anaconda.org/conda-forge}/linux-64/$1"
    sha256sum --check <<<"$2  $package"

    if [[ $1 == *.conda ]]; then
        python3 -m zipfile --extract "$package" "$work"
        tar --extract --file "$work/pkg-${1%.conda}.tar.zst" --directory "$out" "${@:3}"
    else
        python3 -m tarfile --extract "$package" "$package.tree"
        (cd "$package.tree" && cp --archive --parents "${@:3}" "$out")
    fi
}
