# Completes mlxcel's programs from their own --help, so it never falls behind them.

function __mlxcel_words
    set -l words (commandline -opc)
    if string match -q -- '-*' (commandline -ct)
        set -l command (string match -q -- '*-run' $words[1]; and string match -rv -- '^-' $words[2..2])
        $words[1] $command --help 2>/dev/null | grep -oE -- '--[a-z][a-z0-9-]*'
    else if test (count $words) = 1; and string match -q -- '*-run' $words[1]
        $words[1] --help 2>/dev/null | sed -nE '/^(sub)?commands:/I,/^$/s/^  ([a-z]+) +/\1\t/p'
    end
end

complete -c (basename (status filename) .fish) -a '(__mlxcel_words)'
