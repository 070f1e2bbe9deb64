#!/bin/bash
# train, eval and predict, as a user calls them.
set -euo pipefail
minicnn=$(realpath "$1")
pictures=$(realpath "$(dirname "$0")/../data/pictures")
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
trap 'echo "line $LINENO failed, after this output:"; cat out' ERR
cd "$folder"
export OMP_NUM_THREADS=1

# ends_with STATUS TEXT ARGUMENTS...
ends_with() {
  local status=0
  "$minicnn" "${@:3}" >out 2>&1 || status=$?
  [[ $status == "$1" ]] && grep -qF -- "$2" out
}
# rows COUNT SEED SHIFT: noisy 4x4 images of three classes, each bright in a row of its own. SHIFT mislabels them.
rows() {
  awk -v count="$1" -v seed="$2" -v shift="$3" 'BEGIN { srand(seed); for (i = 0; i < count; ++i) {
    printf "c%d", (i + shift) % 3
    for (p = 0; p < 16; ++p) printf ",%d", rand() * 100 + (int(p / 4) == i % 3) * 150
    print "" } }'
}

mkdir data
rows 120 1 0 >data/train.csv
rows 30 2 0 >data/test.csv
ends_with 0 "test accuracy: 1.0000" train --data data --epochs 5 --out a.safetensors --report report
[[ ! -e a.checkpoint.safetensors && $(wc -l <report/history.csv) == 6 && -s report/curves.svg && -s report/confusion.svg ]]
ends_with 0 "c1 " eval a.safetensors --data data
[[ $(tail -n 1 out) == "accuracy: 1.0000" ]]

# The test part never steers training, and the seed does.
rows 30 3 1 >data/test.csv
ends_with 0 "test accuracy: 0.0000" train --data data --epochs 5 --threads 2 --out b.safetensors
cmp a.safetensors b.safetensors
ends_with 0 "saved" train --data data --epochs 5 --seed 1 --out c.safetensors
[[ $(cksum <a.safetensors) != $(cksum <c.safetensors) ]]

# Failures leave the output alone, and come before the training where they can.
ends_with 1 "Try a lower learning rate" train --data data --lr 1e30 --out b.safetensors
cmp a.safetensors b.safetensors
ends_with 1 "nowhere/m.safetensors: cannot be written" train --data data --out nowhere/m.safetensors
ends_with 1 "m.txt: expected a name that ends in" train --data data --out m.txt
[[ $(wc -l <out) == 1 ]]
ends_with 1 "expected one of the networks" train --data data --model convnt --out m.safetensors

# Ctrl-C once the log says that training begins, then --resume.
rows 2000 4 0 >long.csv
long=(train --data long.csv --model resnet8 --epochs 2 --batch 4 --flip --crop 1)
ends_with 0 "saved" "${long[@]}" --out whole.safetensors
mkfifo log
"$minicnn" "${long[@]}" --out broken.safetensors >log &
status=0
{ read -r _ && read -r _ && kill -INT $! && cat >out; } <log
wait $! || status=$?
[[ $status == 130 && ! -e broken.safetensors ]]
ends_with 1 "seed: 0 then, 5 now" "${long[@]}" --out broken.safetensors --resume --seed 5
ends_with 0 "resuming after step" "${long[@]}" --out broken.safetensors --resume
cmp whole.safetensors broken.safetensors

# Two ranks on this machine, if the command was built with MPI.
if command -v mpirun >/dev/null && grep -qa MPI_Allreduce "$minicnn"; then
  OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_rmaps_base_oversubscribe=1 \
    OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 ASAN_OPTIONS=detect_leaks=0 \
    mpirun -n 2 --bind-to none "$minicnn" train --data data --epochs 5 --batch 8 --out ranks.safetensors >out
  [[ $(grep -c "in batches of 16" out) == 1 ]]
  diff <("$minicnn" eval ranks.safetensors --data data/train.csv) <("$minicnn" eval a.safetensors --data data/train.csv)
fi

if ends_with 1 "built without" predict a.safetensors "$pictures/grey.png"; then exit 0; fi

mkdir -p "photos/in \"colour\"" photos/grey
cp "$pictures"/{colour.png,palette.png,turned_*} "photos/in \"colour\""
cp "$pictures"/grey* photos/grey
ends_with 0 "model: resnet8" train --data photos --size 33,20 --epochs 1 --out photos.safetensors
ends_with 0 "(3, 8, 8) of 2 classes" train --data photos --size 8 --out photos.safetensors
ends_with 0 $'cmyk.jpg\tin "colour"\t' predict photos.safetensors "$pictures/cmyk.jpg" "$pictures/grey.jpg"
[[ $(tail -n 1 out) == *$'grey.jpg\tgrey\t'[01].[0-9]* ]]
ends_with 1 "huge.png: expected at most" predict photos.safetensors "$pictures/huge.png" "$pictures/16_bit.png" --json
grep -qF '[{"class":"in \"colour\"","image":' out
ends_with 1 "expected only the classes c0, c1, c2, got 'grey'" eval a.safetensors --data photos

# Fine-tuning keeps the model's input, and gets a new head.
ends_with 0 "(1, 4, 4) of 2 classes" train --data photos --model a.safetensors --epochs 1 --out tuned.safetensors
ends_with 0 'in "colour"' eval tuned.safetensors --data photos

# An export carries the classes, the size and the normalisation.
if ends_with 1 "built without ONNX" convert photos.safetensors photos.onnx; then exit 0; fi
diff <("$minicnn" predict photos.onnx "$pictures"/s*.png) <("$minicnn" predict photos.safetensors "$pictures"/s*.png)
ends_with 0 "saved again.onnx" train --data photos --model photos.onnx --epochs 1 --out again.onnx
