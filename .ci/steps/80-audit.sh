apt_install chromium
pip_install playwright openpyxl
python .ci/audit_page.py "$OFFCENTER"

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
"$OFFCENTER" audit ../shared/corpus --out "$scratch"
