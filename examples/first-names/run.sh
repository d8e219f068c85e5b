#!/bin/sh
set -eu
cd "$(dirname "$0")"
. ../calls.sh

load variants
run variants input.csv
