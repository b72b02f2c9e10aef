#!/bin/sh
# Installs pyedge from this folder, with no network: sh install.sh [FOLDER]
set -eu
here=$(cd "$(dirname "$0")" && pwd)
folder=${1:-/opt/pyedge}

# What PyPI has no wheel of comes from Debian. Packages that the device has are left alone.
missing=
for deb in "$here"/debs/*.deb; do
  [ -e "$deb" ] || continue
  state=$(dpkg-query --show --showformat='${db:Status-Status}' "$(dpkg-deb --field "$deb" Package)" 2>/dev/null) || true
  [ "$state" = installed ] || missing="$missing ${deb##*/}"
done
[ -z "$missing" ] || (cd "$here/debs" && dpkg --install $missing)

python3 -m venv --without-pip $([ -d "$here/debs" ] && echo --system-site-packages) "$folder"
set -- "$here"/wheels/pip-*.whl
"$folder/bin/python" "$1/pip" install --quiet --no-index --no-deps --force-reinstall \
  "$here"/pyedge-*.whl "$here"/wheels/*.whl
"$folder/bin/pyedge" --version
echo "Installed $folder/bin/pyedge."
