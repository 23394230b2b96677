#compdef mlxcel-run mlxcel-compile mlxcel-opt
# Completes mlxcel's programs from their own --help, so it never falls behind them.

local -a help=(${~words[1]})
if [[ $PREFIX == -* ]]; then
  [[ $words[2] == -* || $words[1] != *-run ]] || help+=($words[2])
  compadd -- ${(f)"$($help --help 2>/dev/null | grep -oE -- '--[a-z][a-z0-9-]*')"}
elif ((CURRENT == 2)) && [[ $words[1] == *-run ]]; then
  compadd -- ${(f)"$($help --help 2>/dev/null | sed -nE '/^(sub)?commands:/I,/^$/s/^  ([a-z]+) .*/\1/p')"}
else
  _files
fi
