#!/bin/sh
set -eu
cd "$(dirname "$0")"
. ../calls.sh

load shops
run shops input.csv
