# Completion of kv for fish.
function __kv_candidates
    set -l words (commandline -opc)
    set -l word (commandline -ct)
    set -l found (kv __complete $words[2..-1] "$word" 2>/dev/null)
    if set -q found[1]
        printf '%s\n' $found
    else
        __fish_complete_path "$word"
    end
end
complete -c kv -f -a '(__kv_candidates)'
