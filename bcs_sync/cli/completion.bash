# Completion for bcs-sync. It asks the program only for names, and remembers them for a minute.

# Sets `options` and `argument` for a command. An option's = is followed by what it takes.
_bcs_sync_syntax() {
    case $1 in
@SYNTAX@
    esac
}

_bcs_sync_learn_names() {
    local place="$PWD|$config|${BCS_SYNC_CONFIG-}" names
    if [[ ${_bcs_sync_place-} != "$place" ]] || ((SECONDS - _bcs_sync_learnt_at >= 60)); then
        names=$("${program/#\~/$HOME}" completion --names ${config:+"--config=$config"} 2>/dev/null)
        { read -r _bcs_sync_clusters; read -r _bcs_sync_kinds; read -r _bcs_sync_targets; } <<<"$names"
        _bcs_sync_place=${names:+$place} _bcs_sync_learnt_at=$SECONDS
    fi
}

# Offers those of the words in $1 that begin with $2, each after $3. Case counts only if some match with it.
_bcs_sync_offer() {
    COMPREPLY=($(compgen -P "${3-}" -W "$1" -- "$2"))
    if ((${#COMPREPLY[@]} == 0)) && [[ $2 != *[^[:alnum:]._-]* ]]; then
        COMPREPLY=($(compgen -P "${3-}" -W "$(tr ' ' '\n' <<<"$1" | grep -i -- "^$2")"))
    fi
}

_bcs_sync() {
    local program=${COMP_WORDS[0]} current=${COMP_WORDS[COMP_CWORD]} command= config= wanted= has_argument=
    local options argument word option index
    _bcs_sync_syntax ''
    for ((index = 1; index < COMP_CWORD; index++)); do
        word=${COMP_WORDS[index]}
        if [[ $word == = ]]; then
            continue
        elif [[ $wanted ]]; then
            [[ $option == -c || $option == --config ]] && config=${word//[\"\']/} && config=${config/#\~/$HOME}
            wanted=
        elif [[ $word == -* ]]; then
            option=$word
            [[ " $options " == *" $word="* ]] && wanted=" $options " && wanted=${wanted#* "$word"=} && wanted=${wanted%% *}
        elif [[ $command ]]; then
            has_argument=1
        else
            command=$word
            _bcs_sync_syntax "$command"
        fi
    done
    [[ $current == = ]] && current=
    if [[ ! $wanted ]]; then
        wanted=$argument
        [[ $has_argument && $wanted != file ]] && wanted=
        [[ $current == -* ]] && wanted=option
    fi
    COMPREPLY=()
    case $wanted in
        option) _bcs_sync_offer "$(sed 's/=[^ ]*//g' <<<"$options")" "$current" ;;
        one-of:*) word=${wanted#one-of:} && _bcs_sync_offer "${word//,/ }" "$current" ;;
        cluster)
            _bcs_sync_learn_names
            word=${current##*,}
            _bcs_sync_offer "$_bcs_sync_clusters" "$word" "${current%"$word"}"
            ;;
        target) _bcs_sync_learn_names && _bcs_sync_offer "$_bcs_sync_targets" "$current" ;;
        kind) _bcs_sync_learn_names && _bcs_sync_offer "$_bcs_sync_kinds" "$current" ;;
        objects)
            _bcs_sync_learn_names && _bcs_sync_offer "$_bcs_sync_kinds" "$current"
            compopt -o nospace 2>/dev/null
            ;;
        file) compopt -o default 2>/dev/null ;;
    esac
    return 0
}

complete -F _bcs_sync bcs-sync
