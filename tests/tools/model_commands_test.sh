#!/bin/bash
# run, convert, summary, bench and explain, as a user calls them.
set -euo pipefail
minicnn=$(realpath "$1")
data=$(realpath "$(dirname "$0")/../data")
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

# prints TEXT ARGUMENTS...
prints() {
  "$minicnn" "${@:2}" >out
  grep -qF -- "$1" out || { echo "minicnn ${*:2}: expected '$1' in: $(cat out)"; exit 1; }
}
# refuses TEXT ARGUMENTS...: fails without crashing, with TEXT on stderr and nothing on stdout.
refuses() {
  local status=0
  "$minicnn" "${@:2}" >out 2>err || status=$?
  [[ $status == [12] && ! -s out ]] && grep -qF -- "$1" err && return
  echo "minicnn ${*:2}: expected the error '$1', got status $status and: $(cat out err)"
  exit 1
}
# Whether two .npy files each hold the nine floats of the exported network's output, and those agree.
agree() {
  paste <(od -An -v -j128 -w4 -f "$1") <(od -An -v -j128 -w4 -f "$2") |
    awk '!(NF == 2 && ($1 - $2) ^ 2 < 1e-10) { bad = 1 } END { exit bad || NR != 9 }'
}

prints "minicnn 0." --version
prints "Examples:" --help
prints "Example: minicnn bench" bench --help
refuses "subcommand"
refuses "sumary" sumary
refuses "--output" run m.onnx --input x.npy
refuses "absent.safetensors: cannot be read" summary absent.safetensors
refuses ".safetensors or .onnx" summary model.pt
refuses "--mode" bench lenet --mode fast

prints "61,706" summary lenet
prints "(1, 6, 40, 40)" summary --shape 3,40,40 lenet --classes 2
prints "LogSoftmax" summary "$data/model_v1.safetensors"
for mode in infer backward train; do
  for layout in nchw nhwc; do
    prints '"median_ms":' bench lenet --mode $mode --batch 2 --layout $layout --threads 1 --seconds 0 --json
  done
done
prints "Linear 400 -> 120" bench lenet --mode train --seconds 0 --profile
refuses "layer 1 (Normalize 3): expected" run "$data/model_v1.safetensors" --input "$data/exported/x.npy" --output y.npy
[[ ! -e y.npy ]]
# A sample for that model: a header of 128 bytes, and 9 x 8 x 3 bytes.
printf '\x93NUMPY\1\0\x76\0%-117s\n%216s' "{'descr': '|u1', 'fortran_order': False, 'shape': (9, 8, 3)}" "" >one.npy
"$minicnn" explain "$data/model_v1.safetensors" one.npy --out page.html --class c
grep -qF '"name":"c","target":true' page.html
refuses "the name or number of a class" explain "$data/model_v1.safetensors" one.npy --out page.html --class z
refuses "a class from 0 to 3" explain "$data/model_v1.safetensors" one.npy --out page.html --class 4

"$minicnn" summary "$data/exported/legacy.onnx" >out 2>err || { grep -q "built without ONNX" err; exit; }
"$minicnn" convert "$data/exported/dynamo.onnx" m.safetensors
"$minicnn" convert m.safetensors m.onnx
for model in "$data/exported/dynamo.onnx" "$data/exported/free_opset11.onnx" m.safetensors m.onnx; do
  rm -f y.npy
  "$minicnn" run "$model" --input "$data/exported/x.npy" --output y.npy
  agree y.npy "$data/exported/y.npy"
done
refuses "add --shape" summary "$data/exported/free_opset11.onnx"
refuses "--shape" convert "$data/exported/free_opset11.onnx" sized.onnx
"$minicnn" convert "$data/exported/free_opset11.onnx" sized.onnx --shape 2,11,11
prints "(1, 4, 9, 9)" summary sized.onnx
