#!/bin/sh
set -eu
cd "$(dirname "$0")"
. ../calls.sh

load products
load buyers
run products input.csv 'only=match&output_prefix=product&raw=true' | run buyers - 'output_prefix=customer'
