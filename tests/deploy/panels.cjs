// Works out what Grafana would show, with its own library. dashboards.py gives it panels and their query results.
// The library expects a browser, of which it needs only this much. react-use must load first, or it would want more.
require("react-use");
globalThis.window = {addEventListener() {}, location: {origin: "http://grafana.invalid"}, localStorage: {}};
globalThis.navigator ??= {language: "en-US", languages: ["en-US"]};
console.info = () => {};  // a library advertises itself there
const grafana = require("@grafana/data");
const {lastValueFrom} = require("rxjs");

const theme = grafana.createTheme();
const options = ["unit", "min", "max", "noValue", "displayName", "thresholds", "mappings", "color", "links"];
const fieldConfigRegistry = new grafana.FieldConfigOptionsRegistry(() => options.map(id => ({
  id, path: id, name: id, process: value => value, shouldApply: field => field.type !== "time",
})));
grafana.standardTransformersRegistry.setInit(() => ["mergeTransformer", "organizeFieldsTransformer"].map(name => {
  const transformation = grafana.standardTransformers[name];
  return {id: transformation.id, name, transformation};
}));
const colours = Object.fromEntries(["text", "green", "red", "yellow", "orange", "blue"].map(name => (
  [grafana.colorManipulator.asHexString(theme.visualization.getColorByName(name)).toLowerCase(), name]
)));

// Grafana's server fills in variables, so the two kinds that farm's panels use are filled in here.
function replaceVariables(text, scope) {
  const {field, frame, rowIndex} = scope?.__dataContext?.value ?? {};
  return text
    .replace(/\$\{__field\.labels\.(\w+)}/g, (all, label) => field?.labels?.[label] ?? "")
    .replace(/\$\{__data\.fields\.(\w+)(:raw)?}/g, (all, name, raw) => {
      const value = frame.fields.find(one => one.name === name)?.values[rowIndex] ?? "";
      return raw ? value : encodeURIComponent(value);
    });
}

function shown(display, value) {
  const hex = display.color && grafana.colorManipulator.asHexString(display.color).toLowerCase();
  return {text: grafana.formattedValueToString(display), value: value ?? null, colour: colours[hex] ?? hex ?? null};
}

async function show({panel, frames}) {
  const fieldConfig = panel.fieldConfig;
  const ownSteps = fieldConfig.overrides.flatMap(one => one.properties).filter(one => one.id === "thresholds");
  for (const thresholds of [fieldConfig.defaults.thresholds, ...ownSteps.map(one => one.value)]) {
    if (thresholds) thresholds.steps[0].value = -Infinity;  // as Grafana does when it loads a dashboard
  }
  const transformed = await lastValueFrom(
    grafana.transformDataFrame(panel.transformations ?? [], frames.map(grafana.toDataFrame)));
  const data = grafana.applyFieldOverrides({data: transformed, fieldConfig, fieldConfigRegistry, replaceVariables, theme});
  if (panel.type === "table") {
    return data.flatMap(frame => Array.from({length: frame.length}, (_, row) => Object.fromEntries(
      frame.fields.map(field => [grafana.getFieldDisplayName(field, frame), {
        ...shown(field.display(field.values[row]), field.values[row]),
        link: field.getLinks({valueRowIndex: row})[0]?.href ?? null,
      }]))));
  }
  const reduceOptions = panel.options.reduceOptions;
  const values = grafana.getFieldDisplayValues({data, reduceOptions, fieldConfig, replaceVariables, theme});
  const hidesName = values.length === 1 && !fieldConfig.defaults.displayName;  // the rule of Grafana's bar gauge
  return values.map(({display}) => (
    {...shown(display, frames.length ? display.numeric : null), name: hidesName ? null : display.title ?? null}
  ));
}

Promise.all(JSON.parse(require("fs").readFileSync(0)).map(show)).then(all => console.log(JSON.stringify(all)));
