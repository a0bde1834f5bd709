# Where each target starts from. Inputs that once broke a parser belong here too.
tensors:
  - - parameters: {content_type: pd}
      outputs: [{name: y, parameters: {binary_data: true}}]
      inputs:
        - {name: a, shape: [2], datatype: BYTES, parameters: {binary_data_size: 10}}
        - {name: b, shape: [2, 1], datatype: FP16, parameters: {binary_data_size: 4}}
        - {name: c, shape: [2], datatype: INT64, data: [1, 2]}
    - hex:02000000c3a900000000003c00c1
  - [{inputs: [{name: a, shape: [1, 2], datatype: BOOL, parameters: {binary_data_size: 2}}]}, "hex:0001"]
  - [{inputs: [{name: a, shape: [1, 2], datatype: FP32, data: [[1.5, null]]}, {name: b, shape: [1], datatype: UINT8, data: [1]}]}]
  - [{instances: [{a: 1, b: {b64: aGk=}}, {a: [2], b: x}]}]
  - [{instances: [[1, 2.5], [3, x]]}]
usage:
  - - {choices: [{index: 0, delta: {content: hi, tool_calls: [{function: {arguments: "{}"}}]}, finish_reason: null}], usage: null}
    - {choices: [], usage: {prompt_tokens: 11, completion_tokens: 3, total_tokens: 14}}
    - "[DONE]"
  - - {choices: [{text: a, message: {content: a}}], usage: {prompt_tokens: 1, completion_tokens: 1}, timings: {}, error: null}
  - - {type: response.completed, delta: a, response: {usage: {input_tokens: 11, output_tokens: 3}}}
    - {type: message_start, delta: {text: a}, message: {usage: {input_tokens: 1, cache_read_input_tokens: 2}}}
    - {meta_info: {prompt_tokens: 1, completion_tokens: 1}}
kv_events:
  - - 1.5
    - - [BlockStored, [1, 2], null, [1, 2, 3, 4], 2, null, GPU, adapter, [[adapter, salt]], 0]
      - [BlockStored, [1, 2], null, [1, 2, 3, 4], 2]
      - {type: BlockStored, block_hashes: [3], parent_block_hash: 2, token_ids: [5, 6], block_size: 2, lora_id: 1}
      - [BlockStored, [1], null, [], 2, null, CPU]
      - [BlockRemoved, [1], GPU]
      - [AllBlocksCleared]
    - 0
templates:
  - '{{ if and (eq .Name "chat") (not .Spec.Prefill) -}} a {{- else if .Labels.a }} b {{ else }} c {{ end }}'
  - '{{ ChildName .Name `-x` }} {{ index .Annotations "a/b" }} {{/* c */}} {{ or .Spec.Model.Name 5 true }}'
  - '{{ shutdownTimeout .Spec.Template 15 }} {{ kvTransferConfig .Spec.BaseRefs }} {{ ne .Spec.Model.URI .Labels }}'
  - '{{ shutdownTimeout .Labels 15 }}'
patching:
  - - {op: add, path: /containers/-, value: {name: c}}
    - {op: copy, from: /metadata, path: /containers/0/x}
    - {op: move, from: /containers/1, path: /y}
    - {op: test, path: /y/name, value: side}
    - {op: replace, path: /metadata/labels/a, value: 1}
    - {op: remove, path: /metadata}
  - metadata: {finalizers: [y], $deleteFromPrimitiveList/finalizers: [x], $retainKeys: [finalizers], labels: {$patch: replace}}
    $setElementOrder/containers: [{name: side}, {name: main}]
    containers: [{name: main, args: null, env: [{name: A, $patch: delete}]}, {name: new}]
conditions:
  - ['rows.#(id>="1")#.tags.#(%"a*")', {rows: [{id: 2, tags: [ab]}, {id: "1", tags: null}]}]
  - ['[@this].#(a\.b==true)|r?ws.0', {a.b: true, rows: [1.5]}]
