# Completion of kv for bash.
_kv() {
	local -a words
	local line=${COMP_LINE:0:COMP_POINT} word _
	# COMP_WORDS is also cut at the colon of an address.
	read -ra words <<<"$line"
	[[ $line == *[[:space:]] ]] && words+=("")
	COMPREPLY=()
	while IFS=$'\t' read -r word _; do
		COMPREPLY+=("$word")
	done < <("${1/#\~/$HOME}" __complete "${words[@]:1}" 2>/dev/null)
}
complete -o default -F _kv kv
