#compdef kv
# Completion of kv for zsh.
_kv() {
	local -a found
	found=(${(f)"$(${~words[1]} __complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
	if (( $#found )); then
		found=("${(@)found/$'\t'/:}")
		_describe kv found
	else
		_files
	fi
}
if [[ $funcstack[1] == _kv ]]; then
	_kv "$@"
else
	compdef _kv kv
fi
