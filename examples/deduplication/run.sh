#!/bin/sh
set -eu
cd "$(dirname "$0")"
. ../calls.sh

load customers
run customers input.csv only=new
