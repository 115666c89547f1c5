export { createOpenTelemetryInstrumentation } from "npm:@flue/opentelemetry@2.1.0";
export { AsyncLocalStorageContextManager } from "npm:@opentelemetry/context-async-hooks@3.1.2";
export {
  InMemoryMetricExporter,
  MeterProvider,
  PeriodicExportingMetricReader,
} from "npm:@opentelemetry/sdk-metrics@3.1.2";
export {
  InMemorySpanExporter,
  SimpleSpanProcessor,
  TracerProvider,
} from "npm:@opentelemetry/sdk-trace@3.1.2";
