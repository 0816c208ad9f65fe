#!/usr/bin/env bash
# Remake the shipped surrogates.
set -euo pipefail
cd "$(dirname "$0")/.."

fit() {
    python -m src surrogate fit --output "src/surrogate/fitted/$1.json" --operation "${@:2}"
}

fit log-100 matrix_logarithm --spectrum 0.01,1
fit log-1000 matrix_logarithm --spectrum 0.001,1 --tolerance 1e-3
fit sqrt-1000 matrix_sqrt --spectrum 0.001,1 --tolerance 1e-3
fit invsqrt-100 matrix_fractional_power --p -0.5 --spectrum 0.01,1 --tolerance 1e-3
fit invsqrt-1000 matrix_fractional_power --p -0.5 --spectrum 0.001,1 --tolerance 1e-3
fit sign-10 matrix_sign --spectrum 0.1,1
fit exp-disc matrix_exponential --radius 4
fit sin-disc matrix_sine --radius 4
fit cos-disc matrix_cosine --radius 4
fit log-disc matrix_logarithm --center 1 --radius 0.9
fit sqrt-disc matrix_sqrt --center 1 --radius 0.9
